"""What a game is made of: actions, weapons, items, movement, parts and turrets. See `serried.things`."""
