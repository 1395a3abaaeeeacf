"""How well a model predicts trials or people that it has not seen."""
