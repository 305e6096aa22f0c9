"""The host side: options, arguments, lowering, artifacts and compiled programs."""
