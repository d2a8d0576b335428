module "network" {
  source = "../network"
  cidr   = "10.1.0.0/18"
}

resource "aws_security_group" "this" {
  vpc_id = module.network.vpc_id

  ingress {
    protocol    = "tcp"
    from_port   = 8000
    to_port     = 8000
    cidr_blocks = ["0.0.0.0/0"]
  }
}

resource "aws_ecs_cluster" "this" {
  name = "serving"
}

resource "aws_ecs_task_definition" "this" {
  family                   = "server"
  cpu                      = 4096
  memory                   = 16384
  network_mode             = "awsvpc"
  requires_compatibilities = ["FARGATE"]
  container_definitions    = jsonencode([{ name = "server", image = "vllm/vllm-openai" }])
}

resource "aws_ecs_service" "this" {
  name            = "server"
  cluster         = aws_ecs_cluster.this.id
  task_definition = aws_ecs_task_definition.this.arn
  launch_type     = "FARGATE"
  desired_count   = 2

  network_configuration {
    subnets          = module.network.public_subnet_ids
    security_groups  = [aws_security_group.this.id]
    assign_public_ip = true
  }
}
