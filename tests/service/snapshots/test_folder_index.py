"""The index of a folder of snapshots."""

import json

from alertscore.core.scoring.subjects import OTHER, SAME, Subjects, learn_label_map
from alertscore.service.formats.samples.snapshot_folder import (
    INDEX,
    FolderIndex,
    SnapshotFolder,
    kinds_of,
    write_index,
)


def test_a_folder_remembers_which_hosts_only_look_alike(tmp_path):
    seen = frozenset({("instance", "nas:9100"), ("instance", "nas-backup:9100")})
    learned = learn_label_map(frozenset({("host", "nas")}), seen)
    write_index(tmp_path, FolderIndex(kinds=kinds_of(learned)))
    stored = json.loads((tmp_path / INDEX).read_text())
    assert ["host=nas", ["instance", "name"]] in stored["kinds"]
    assert SnapshotFolder(tmp_path).index.label_map == learned
    subjects = Subjects([{"host": "nas"}], SnapshotFolder(tmp_path).index.label_map)
    assert subjects.relations({"instance": "nas:9100"})[0] == SAME
    assert subjects.relations({"instance": "nas-backup:9100"})[0] == OTHER
