"""The forms of rule with which a plugin teaches a backend its own primitive. Each backend has a module here."""
