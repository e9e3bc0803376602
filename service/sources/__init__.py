"""One module per outside program, which `registry` lists, and the search for evidence."""
