locals {
  # start reaches the database and the worker reaches graders.
  behind_fixed_egress = var.fixed_egress ? ["start", "worker"] : []
}

resource "google_compute_network" "egress" {
  count = var.fixed_egress ? 1 : 0

  name                    = "regrade"
  auto_create_subnetworks = false
  depends_on              = [google_project_service.api]
}

resource "google_compute_subnetwork" "egress" {
  count = var.fixed_egress ? 1 : 0

  name                     = "regrade"
  network                  = google_compute_network.egress[0].id
  ip_cidr_range            = "10.124.0.0/28"
  private_ip_google_access = true
}

# Not Direct VPC egress: behind a NAT it can leave a new instance without a route for a minute,
# and a nightly run always begins on a new instance.
resource "google_vpc_access_connector" "egress" {
  count = var.fixed_egress ? 1 : 0

  name          = "regrade"
  machine_type  = "e2-micro"
  min_instances = 2
  max_instances = 3

  subnet {
    name = google_compute_subnetwork.egress[0].name
  }
}

resource "google_compute_router" "egress" {
  count = var.fixed_egress ? 1 : 0

  name    = "regrade"
  network = google_compute_network.egress[0].id
}

resource "google_compute_address" "egress" {
  count = var.fixed_egress ? 1 : 0

  name       = "regrade"
  depends_on = [google_project_service.api]
}

resource "google_compute_router_nat" "egress" {
  count = var.fixed_egress ? 1 : 0

  name                               = "regrade"
  router                             = google_compute_router.egress[0].name
  nat_ip_allocate_option             = "MANUAL_ONLY"
  nat_ips                            = [google_compute_address.egress[0].self_link]
  source_subnetwork_ip_ranges_to_nat = "ALL_SUBNETWORKS_ALL_IP_RANGES"
  # A closed connection holds its port for two minutes, and all of a run's go to one grader.
  enable_dynamic_port_allocation      = true
  enable_endpoint_independent_mapping = false
  min_ports_per_vm                    = 256
}
