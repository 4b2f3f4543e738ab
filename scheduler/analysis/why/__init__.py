"""The `explain` command's answer: a decision, and the rules and pods behind it."""
