"""The AWS account: clients, errors, the stack and the checks of `doctor`."""
