"""An index of the stage's predictions and labels, for the label window. Kafka has all that is needed to rebuild it."""
