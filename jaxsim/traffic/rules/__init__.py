"""The rule-based driver, by which the traffic and the autopilot both drive."""
