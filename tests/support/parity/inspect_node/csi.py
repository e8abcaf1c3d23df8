"""What the sample CSI driver has been asked."""

import posixpath

from tests.support.claims import DRIVER
from tests.support.csi_driver import calls_of


def of_pod(lab, pod):
    """The last stage and publish of each volume. A case's handles begin with its namespace."""
    uid, namespace, asked = pod["metadata"]["uid"], pod["metadata"]["namespace"], {}
    for each in calls_of(lab, DRIVER) if lab.log_path(DRIVER).exists() else ():
        request, target = each["request"], each["request"].get("targetPath", "")
        if each["call"] == "NodePublishVolume" and uid in target:
            asked[f"publish {posixpath.basename(posixpath.dirname(target))}"] = each
        elif each["call"] == "NodeStageVolume" and request["volumeId"].startswith(f"{namespace}-"):
            asked[f"stage {request['volumeId']}"] = each
    return asked
