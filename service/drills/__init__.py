"""The `drill` use case: holes, proof that each rule can fire, and faults in the alerting itself."""
