"""Request streams: generators and trace readers."""
