"""Training on many workers. Each reads and learns its shard alone, and then they meet, as often as failures require."""
