from alertscore.service.formats.blocks import MAX_MARKDOWN, Code, Heading, to_markdown


def test_markdown_that_is_cut_to_fit_leaves_no_fence_open():
    long_patch = Code("+ a line of the patch\n" * 4000, "diff")
    text = to_markdown([Heading("Failed"), Code("short", "diff"), long_patch])
    assert text.startswith("### Failed") and text.endswith("has everything.*")
    assert text.count("```") == 2 and len(text) < MAX_MARKDOWN
