"""One module per outside program. `registry` lists them."""
