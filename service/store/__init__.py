"""The database. Stored events are the only truth; every score is rebuilt from them."""
