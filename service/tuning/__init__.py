"""The search for a better version of one rule."""
