"""kube-scheduler's default plugins, one file a rule. `registry` puts them in order."""
