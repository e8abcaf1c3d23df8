"""`snapshot --record`: from what was seen of a live node to a scenario that replays and repeats it."""
