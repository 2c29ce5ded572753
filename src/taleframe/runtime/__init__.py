"""What models run on: the Hub, devices, processes and inference engines."""
