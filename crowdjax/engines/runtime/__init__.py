"""What an algorithm runs on: the loop, packed rows, shards and checkpoints."""
