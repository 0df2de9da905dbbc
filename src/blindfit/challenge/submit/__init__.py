"""For entrants: build a submission, check it, push it to the Hub, and package its sources."""
