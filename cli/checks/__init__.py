"""What `cpsnet doctor` looks at. No check writes anything, or joins a consumer group."""
