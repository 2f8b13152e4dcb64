"""Every feature and many odd shapes, small and large, beside the quicker of the peers that do the same job."""
