"""Up to four players, in split screen, each drive a tank among two armies. Destroy the other side's fort."""
