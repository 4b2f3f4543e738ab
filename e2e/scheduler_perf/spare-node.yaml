apiVersion: v1
kind: Node
metadata:
  generateName: spare-
status:
  capacity: {pods: "0"}
