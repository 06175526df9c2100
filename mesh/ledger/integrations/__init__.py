"""Chat services and webhooks: their settings, the events that come in and the replies that go out."""
