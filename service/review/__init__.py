"""What the user tells alertscore: events that they enter, verdicts and answers."""
