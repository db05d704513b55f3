"""Update rules, one to a file. None of them knows the task, the model or the number of devices."""
