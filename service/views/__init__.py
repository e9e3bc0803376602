"""Results as people read them: in a terminal, or as Markdown."""
