"""The simulator itself: the model, and the reset and the step of one world."""
