# Your part of every pool: its command, its size and its volumes. For one pool alone, add a patch that targets its name.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-pool
spec:
  template:
    spec:
      containers:
        - name: worker
          args: [blender, -b, "{scene}", -f, "{frame:d}"]
          resources:
            requests: { cpu: "4", memory: 16Gi }
          volumeMounts:
            - { name: projects, mountPath: /projects }
      volumes:
        - name: projects
          persistentVolumeClaim: { claimName: render-projects }
