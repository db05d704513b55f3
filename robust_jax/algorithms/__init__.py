"""Update rules, one to a file. None of them knows the task, the model or the number of devices.

In their formulas, l is an example's loss, R the mean loss, and R_e and g_e an environment's mean loss and its gradient.
z are logits, h features, and y labels.
"""
