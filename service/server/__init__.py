"""The HTTP server that carries the API and the pages."""
