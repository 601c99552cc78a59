# Debian's, since PostgreSQL runs as another user, who cannot read root's cache. The tests make their own clusters.
if ! compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null; then
  mkdir -p /etc/postgresql-common/createcluster.d
  echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.d/fleethealth-test.conf
  need initdb postgresql
fi
