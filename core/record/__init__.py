"""Events, and how what senders say becomes them."""
