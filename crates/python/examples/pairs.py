"""Finds the duplicate of a question, after training on the built-in synthetic questions."""

import refrain.pairs

model = refrain.pairs.train(
    hidden=32, epochs=3
)  # or give it a frame, a path, or (left, right, label) tuples

questions = ["How do I learn Spanish?", "How do I cook rice?", "Where can I buy a bicycle?"]
hits = model.search(questions, "What is the best way to learn Spanish?", top=2)
print(hits["question"], hits["probability"])
assert hits["id"][0] == 0
