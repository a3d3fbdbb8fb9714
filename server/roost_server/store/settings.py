"""Where state is kept."""

import msgspec


class StoreSettings(msgspec.Struct, frozen=True):
    database_url: str | None = None
    """A PostgreSQL URL. Without one, SQLite in the state folder."""
    standby: bool = False
    """Wait while another gateway is in charge of that database, and take over when it stops."""
    s3_bucket: str | None = None
    """Keep memory and observations in this S3 bucket. Without one, they go in `objects` in the state folder."""
    s3_prefix: str = "roost"
    """Where in the bucket."""
    s3_endpoint: str | None = None
    """The URL of S3 and STS, for a service other than AWS."""
    s3_region: str = "us-east-1"
    """The bucket's region."""
    s3_access_key: str | None = None
    """The server's own key id. Without one, the AWS SDK looks in its usual places."""
    s3_secret_key: str | None = None
    """The secret of that key."""
    s3_role_arn: str | None = None
    """The role that roost assumes, narrowed each time to one prefix. A fleet on AWS needs one."""
