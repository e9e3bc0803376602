"""From a rule and the history of its expression to the alerts it would have fired."""
