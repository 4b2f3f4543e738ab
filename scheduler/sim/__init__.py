"""The one offline cluster: it plays the API server, the controllers and the kubelet."""
