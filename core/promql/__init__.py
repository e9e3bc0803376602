"""Reading and rewriting PromQL. Evaluating it is left to the user's own server."""
