"""An error as AWS's APIs give it."""


class ApiError(Exception):
    def __init__(self, code, message, status=400):
        self.body, self.status = {"__type": code, "message": message}, status
