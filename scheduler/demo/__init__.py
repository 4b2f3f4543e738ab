"""Four everyday placement rules, run from start to finish."""
