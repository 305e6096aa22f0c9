"""The host level of a program for several chips: from its IR to a list of dispatches, and the API that runs those."""
