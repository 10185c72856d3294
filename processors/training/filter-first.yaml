# A first filter, whose only job is to make the shipped one's training sample rich in events that might pass.
task: filter
vertices: true
epochs: 3
