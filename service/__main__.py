"""`python -m alertscore.service` is the `alertscore` command."""

from alertscore.service.cli import main

if __name__ == "__main__":
    main()
