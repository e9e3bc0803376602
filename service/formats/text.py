"""From a file to its text, and from text to JSON or YAML values."""

import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from alertscore.core.errors import InputError, quoted

MIB = 2**20
MAX_FILE = 1024 * MIB
MAX_YAML = 16 * MIB
MAX_YAML_VALUES = 1_000_000  # with aliases expanded
MAX_DEPTH = 40

Json = dict[str, Any]

_SPACE = re.compile(r"\s*")


@dataclass(frozen=True, slots=True)
class Document:
    name: str
    text: str

    @classmethod
    def decode(cls, name: str, data: bytes) -> "Document":
        try:
            return cls(name, data.decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise InputError(
                f'{name}, line {line}: not UTF-8; save it as UTF-8 ("CSV UTF-8" in a spreadsheet)'
            ) from None

    @classmethod
    def read(cls, path: Path) -> "Document":
        try:
            if path.stat().st_size > MAX_FILE:
                raise InputError(
                    f"{path}: larger than the limit of {MAX_FILE // MIB} MiB; split it"
                )
            return cls.decode(str(path), path.read_bytes())
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from None

    def at(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def json_values(self) -> Iterator[tuple[int, Any]]:
        """Each top-level value with its line: one for JSON, many for JSON Lines."""
        decoder, text = json.JSONDecoder(), self.text
        line, counted, position = 1, 0, 0
        while (space := _SPACE.match(text, position)) and (start := space.end()) < len(text):
            line, counted = line + text.count("\n", counted, start), start
            try:
                value, position = decoder.raw_decode(text, start)
            except json.JSONDecodeError as error:
                raise InputError(
                    f"{self.at(error.lineno)}, column {error.colno}: not valid JSON: {error.msg}"
                ) from None
            except (RecursionError, ValueError):
                raise InputError(
                    f"{self.at(line)}: nested too deeply, or a number is too long"
                ) from None
            yield line, value

    def yaml_values(self) -> list[Any]:
        """Each document. Scalars stay text, as for Prometheus: `1.10` is not `1.1`."""
        if len(self.text) > MAX_YAML:
            raise InputError(f"{self.name}: YAML is limited to {MAX_YAML // MIB} MiB; split it")
        # The scanner takes quadratic time on deep brackets, so those never reach it.
        if re.search(rf"(?:[\[{{]\s*+){{{MAX_DEPTH}}}", self.text):
            raise InputError(f"{self.name}: nested deeper than {MAX_DEPTH} levels")
        try:
            builder = _Builder(self)
            return [
                builder.build(node) for node in YAML(typ="safe", pure=True).compose_all(self.text)
            ]
        except MarkedYAMLError as error:
            where = self.at(error.problem_mark.line + 1) if error.problem_mark else self.name
            # It quotes aliases and tags, which is how it takes a secret that begins with * or !.
            problem = re.sub(r" '[^']{3,}'", "", error.problem or error.context or "")
            problem += "; indent with spaces, not tabs" * ("'\\t'" in problem)
            raise InputError(f"{where}: not valid YAML: {problem}") from None
        except RecursionError:
            raise InputError(f"{self.name}: nested deeper than {MAX_DEPTH} levels") from None
        except InputError:
            raise
        except (YAMLError, ValueError, OverflowError, AssertionError):
            raise InputError(f"{self.name}: not valid YAML; is it a text file?") from None


def to_yaml(value: object) -> str:
    output, writer = io.StringIO(), YAML()
    writer.width = MAX_YAML
    writer.dump(json.loads(json.dumps(value)), output)  # the copy shares nothing, so no aliases
    return output.getvalue()


class YamlMap(dict[str, Any]):
    """A mapping that remembers where it and its values stand in the text."""

    def __init__(self, line: int) -> None:
        self.line = line
        self.nodes: dict[str, tuple[Node, Node]] = {}


class _Builder:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._built = 0

    def build(self, node: Node, depth: int = 0) -> Any:
        line = node.start_mark.line + 1
        self._built += 1
        if depth > MAX_DEPTH or self._built > MAX_YAML_VALUES:
            raise InputError(
                f"{self._document.at(line)}: more than {MAX_DEPTH} levels or "
                f"{MAX_YAML_VALUES:,} values, counting what aliases stand for"
            )
        if isinstance(node, ScalarNode):
            return None if str(node.tag).endswith(":null") else node.value
        if not isinstance(node, MappingNode):
            return [self.build(item, depth + 1) for item in node.value]
        result = YamlMap(line)
        for key, value in node.value:
            where = self._document.at(key.start_mark.line + 1)
            if not isinstance(key, ScalarNode):
                raise InputError(f"{where}: a value that starts with a brace needs quotes")
            if key.value in result.nodes:
                raise InputError(f"{where}: {quoted(key.value)} is given twice; keep one")
            built = self.build(value, depth + 1)
            if str(key.tag).endswith(":merge"):
                for inherited in built if isinstance(built, list) else [built]:
                    if not isinstance(inherited, dict):
                        raise InputError(f"{where}: << needs a mapping")
                    result.update(inherited | result)
            else:
                result[key.value], result.nodes[key.value] = built, (key, value)
        return result
