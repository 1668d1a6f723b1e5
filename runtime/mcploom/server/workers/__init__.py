"""What lets any worker take any request, on Redis."""
