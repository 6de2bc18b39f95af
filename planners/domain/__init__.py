"""The frozen values that planning reads and returns: desired state, stored state, the request and the plan."""
