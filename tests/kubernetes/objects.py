TOOLHIVE, LIFECYCLE = "toolhive.stacklok.dev", "mcp.x-k8s.io"


def service(name="notes", *ports, namespace="coast", spec=None, **metadata):
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "namespace": namespace, **metadata},
        "spec": {"ports": list(ports) or [{"port": 80}], **(spec or {})},
    }


def resource(group, name="notes", spec=None, status=None, **metadata):
    return {
        "apiVersion": f"{group}/v1alpha1",
        "kind": "MCPServer",
        "metadata": {"name": name, "namespace": "coast", **metadata},
        "spec": spec or {},
    } | ({"status": status} if status else {})
