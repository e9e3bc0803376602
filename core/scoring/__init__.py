"""The one definition of scoring that live scores, replay and tuning share."""
