# A stand-in for EC2's API.
conda_forge ec2 moto flask flask-cors
