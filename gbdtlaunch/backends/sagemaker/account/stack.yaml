AWSTemplateFormatVersion: "2010-09-09"
Description: A bucket, two execution roles and a launcher policy for gbdtlaunch.

Resources:
  Bucket:
    Type: AWS::S3::Bucket
    # Deleting the stack must not delete anyone's models.
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault:
              SSEAlgorithm: AES256
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules:
          - Id: ClearAbandonedUploads
            Status: Enabled
            AbortIncompleteMultipartUpload:
              DaysAfterInitiation: 3
          - Id: ClearUnloadedQueries
            Status: Enabled
            Prefix: unloads/
            ExpirationInDays: 7

  ExecutionRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: sagemaker.amazonaws.com
            Action: sts:AssumeRole
      Policies:
        - PolicyName: Train
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Bucket.Arn
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub ${Bucket.Arn}/datasets/*
                  - !Sub ${Bucket.Arn}/endpoints/*.tar.gz # for `deploy --role` with this role
                  - !Sub ${Bucket.Arn}/runs/*
              # Only what SageMaker uploads for a job, and no run's record, code or finished model.
              - Effect: Allow
                Action: [s3:PutObject, s3:AbortMultipartUpload]
                Resource:
                  - !Sub ${Bucket.Arn}/runs/*/checkpoints/*
                  - !Sub ${Bucket.Arn}/runs/*output/* # also debug-output/ and profiler-output/
                  - !Sub ${Bucket.Arn}/runs/*.out # the answers of a transform job
              # SageMaker deletes a checkpoint here when the job deletes its own copy.
              - Effect: Allow
                Action: s3:DeleteObject
                Resource: !Sub ${Bucket.Arn}/runs/*/checkpoints/*
              - Effect: Allow
                Action:
                  - logs:CreateLogGroup
                  - logs:CreateLogStream
                  - logs:DescribeLogStreams
                  - logs:PutLogEvents
                Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:/aws/sagemaker/*
              - Effect: Allow
                Action:
                  - ecr:BatchCheckLayerAvailability
                  - ecr:BatchGetImage
                  - ecr:GetDownloadUrlForLayer
                Resource: !Sub arn:${AWS::Partition}:ecr:${AWS::Region}:*:repository/sagemaker-xgboost
              # These two cannot be narrowed to a resource.
              - Effect: Allow
                Action: [cloudwatch:PutMetricData, ecr:GetAuthorizationToken]
                Resource: "*"

  # For `shard` and `predict` with --on sagemaker. Training needs none of these writes.
  TableRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: sagemaker.amazonaws.com
            Action: sts:AssumeRole
      Policies:
        - PolicyName: ShardAndScore
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [s3:ListBucket, s3:ListBucketMultipartUploads]
                Resource: !GetAtt Bucket.Arn
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub ${Bucket.Arn}/runs/*
                  - !Sub ${Bucket.Arn}/tables/*
                  - !Sub ${Bucket.Arn}/unloads/*
              - Effect: Allow
                Action: [s3:PutObject, s3:AbortMultipartUpload]
                Resource:
                  - !Sub ${Bucket.Arn}/runs/predict-*/output/*
                  - !Sub ${Bucket.Arn}/runs/predict-*/table-result.json
                  - !Sub ${Bucket.Arn}/runs/shard-*/output/*
                  - !Sub ${Bucket.Arn}/runs/shard-*/table-result.json
              - Effect: Allow
                Action:
                  - s3:AbortMultipartUpload
                  - s3:DeleteObject
                  - s3:GetObject
                  - s3:ListMultipartUploadParts
                  - s3:PutObject
                Resource:
                  - !Sub ${Bucket.Arn}/datasets/*
                  - !Sub ${Bucket.Arn}/scores/*
              - Effect: Allow
                Action:
                  - logs:CreateLogGroup
                  - logs:CreateLogStream
                  - logs:DescribeLogStreams
                  - logs:PutLogEvents
                Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:/aws/sagemaker/*
              - Effect: Allow
                Action:
                  - ecr:BatchCheckLayerAvailability
                  - ecr:BatchGetImage
                  - ecr:GetDownloadUrlForLayer
                Resource: !Sub arn:${AWS::Partition}:ecr:${AWS::Region}:*:repository/sagemaker-xgboost
              # These two cannot be narrowed to a resource.
              - Effect: Allow
                Action: [cloudwatch:PutMetricData, ecr:GetAuthorizationToken]
                Resource: "*"

  # For `deploy`. An endpoint takes requests from outside, so it reads only archives.
  EndpointRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: sagemaker.amazonaws.com
            Action: sts:AssumeRole
      Policies:
        - PolicyName: Serve
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Bucket.Arn
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub ${Bucket.Arn}/endpoints/*.tar.gz
                  - !Sub ${Bucket.Arn}/runs/*.tar.gz
              - Effect: Allow
                Action:
                  - logs:CreateLogGroup
                  - logs:CreateLogStream
                  - logs:DescribeLogStreams
                  - logs:PutLogEvents
                Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:/aws/sagemaker/Endpoints/*
              - Effect: Allow
                Action:
                  - ecr:BatchCheckLayerAvailability
                  - ecr:BatchGetImage
                  - ecr:GetDownloadUrlForLayer
                Resource: !Sub arn:${AWS::Partition}:ecr:${AWS::Region}:*:repository/sagemaker-xgboost
              # These two cannot be narrowed to a resource.
              - Effect: Allow
                Action: [cloudwatch:PutMetricData, ecr:GetAuthorizationToken]
                Resource: "*"

  LauncherPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Attach this to whoever runs gbdtlaunch.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:ListBucket, s3:ListBucketMultipartUploads]
            Resource: !GetAtt Bucket.Arn
          - Effect: Allow
            Action:
              - s3:AbortMultipartUpload
              - s3:DeleteObject
              - s3:GetObject
              - s3:ListMultipartUploadParts
              - s3:PutObject
            Resource:
              - !Sub ${Bucket.Arn}/datasets/*
              - !Sub ${Bucket.Arn}/names/*
              - !Sub ${Bucket.Arn}/runs/*
              - !Sub ${Bucket.Arn}/scores/*
              - !Sub ${Bucket.Arn}/studies/*
          - Effect: Allow
            Action: [s3:AbortMultipartUpload, s3:GetObject, s3:PutObject]
            Resource:
              - !Sub ${Bucket.Arn}/models/*
              - !Sub ${Bucket.Arn}/tables/*
          - Effect: Allow
            Action:
              - sagemaker:AddTags
              - sagemaker:CreateTrainingJob
              - sagemaker:DescribeTrainingJob
              - sagemaker:StopTrainingJob
            Resource: !Sub arn:${AWS::Partition}:sagemaker:${AWS::Region}:${AWS::AccountId}:training-job/gbdtlaunch-*
          # `runs` shows which endpoints are billed, and `clean` keeps what they read.
          - Effect: Allow
            Action: s3:GetObject
            Resource: !Sub ${Bucket.Arn}/endpoints/*
          - Effect: Allow
            Action: sagemaker:DescribeEndpoint
            Resource: !Sub arn:${AWS::Partition}:sagemaker:${AWS::Region}:${AWS::AccountId}:endpoint/*
          - Effect: Allow
            Action: iam:PassRole
            Resource: [!GetAtt ExecutionRole.Arn, !GetAtt TableRole.Arn]
            Condition:
              StringEquals:
                iam:PassedToService: sagemaker.amazonaws.com
          - Effect: Allow
            Action: iam:GetRole
            Resource: [!GetAtt ExecutionRole.Arn, !GetAtt TableRole.Arn]
          - Effect: Allow
            Action: [logs:DescribeLogStreams, logs:GetLogEvents]
            Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:/aws/sagemaker/TrainingJobs:*
          - Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Ref AWS::StackId
          # These only read, and their resources are not known in advance.
          - Effect: Allow
            Action:
              - cloudwatch:GetMetricData
              - ec2:DescribeSubnets
              - kms:DescribeKey
              - pricing:GetProducts
              - sagemaker:ListTrainingJobs
              - servicequotas:ListAWSDefaultServiceQuotas
              - servicequotas:ListServiceQuotas
            Resource: "*"

  # This is apart from the launcher policy, since no cap can bound what an endpoint costs.
  DeployPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Attach this, with the launcher policy, to whoever deploys endpoints.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:DeleteObject, s3:PutObject]
            Resource: !Sub ${Bucket.Arn}/endpoints/*
          - Effect: Allow
            Action: [sagemaker:AddTags, sagemaker:CreateModel, sagemaker:DeleteModel]
            Resource: !Sub arn:${AWS::Partition}:sagemaker:${AWS::Region}:${AWS::AccountId}:model/gbdtlaunch-*
          # CreateEndpoint and UpdateEndpoint need a grant on the config as well as the endpoint.
          - Effect: Allow
            Action:
              - sagemaker:AddTags
              - sagemaker:CreateEndpoint
              - sagemaker:CreateEndpointConfig
              - sagemaker:DeleteEndpointConfig
              - sagemaker:DescribeEndpointConfig
              - sagemaker:UpdateEndpoint
            Resource: !Sub arn:${AWS::Partition}:sagemaker:${AWS::Region}:${AWS::AccountId}:endpoint-config/gbdtlaunch-*
          - Effect: Allow
            Action: [sagemaker:CreateEndpoint, sagemaker:ListTags]
            Resource: !Sub arn:${AWS::Partition}:sagemaker:${AWS::Region}:${AWS::AccountId}:endpoint/*
          # Users choose endpoints' names, so ours are known by a tag, which is set only at creation.
          - Effect: Allow
            Action: sagemaker:AddTags
            Resource: !Sub arn:${AWS::Partition}:sagemaker:${AWS::Region}:${AWS::AccountId}:endpoint/*
            Condition:
              "Null":
                sagemaker:TaggingAction: "false"
          - Effect: Allow
            Action: [sagemaker:DeleteEndpoint, sagemaker:InvokeEndpoint, sagemaker:UpdateEndpoint]
            Resource: !Sub arn:${AWS::Partition}:sagemaker:${AWS::Region}:${AWS::AccountId}:endpoint/*
            Condition:
              "Null":
                aws:ResourceTag/gbdtlaunch-root: "false"
          - Effect: Allow
            Action: iam:PassRole
            Resource: !GetAtt EndpointRole.Arn
            Condition:
              StringEquals:
                iam:PassedToService: sagemaker.amazonaws.com

  # This is apart too, since --max-cost cannot cap a query. It grants no table's data.
  AthenaPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Attach this, with the launcher policy, to whoever reads athena:// sources.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - athena:GetQueryExecution
              - athena:StartQueryExecution
              - athena:StopQueryExecution
            Resource: !Sub arn:${AWS::Partition}:athena:${AWS::Region}:${AWS::AccountId}:workgroup/*
          - Effect: Allow
            Action: athena:GetDataCatalog
            Resource: !Sub arn:${AWS::Partition}:athena:${AWS::Region}:${AWS::AccountId}:datacatalog/*
          - Effect: Allow
            Action:
              - glue:BatchGetPartition
              - glue:GetDatabase
              - glue:GetDatabases
              - glue:GetPartition
              - glue:GetPartitions
              - glue:GetTable
              - glue:GetTables
            Resource:
              - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:catalog
              - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:database/*
              - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/*
          # Athena writes with the rights of whoever started the query.
          - Effect: Allow
            Action: s3:GetBucketLocation
            Resource: !GetAtt Bucket.Arn
          - Effect: Allow
            Action:
              - s3:AbortMultipartUpload
              - s3:DeleteObject
              - s3:GetObject
              - s3:ListMultipartUploadParts
              - s3:PutObject
            Resource: !Sub ${Bucket.Arn}/unloads/*

  # Only a job with --subnets uses this.
  VpcAccess:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Attach this to the execution role, for jobs that run in a VPC.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - ec2:CreateNetworkInterface
              - ec2:CreateNetworkInterfacePermission
              - ec2:DeleteNetworkInterface
              - ec2:DeleteNetworkInterfacePermission
              - ec2:DescribeDhcpOptions
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribeSecurityGroups
              - ec2:DescribeSubnets
              - ec2:DescribeVpcs
            Resource: "*"

Outputs:
  Bucket:
    Value: !Ref Bucket
  RoleArn:
    Value: !GetAtt ExecutionRole.Arn
  TableRoleArn:
    Value: !GetAtt TableRole.Arn
  EndpointRoleArn:
    Value: !GetAtt EndpointRole.Arn
  LauncherPolicyArn:
    Value: !Ref LauncherPolicy
  DeployPolicyArn:
    Value: !Ref DeployPolicy
  AthenaPolicyArn:
    Value: !Ref AthenaPolicy
  VpcAccessPolicyArn:
    Value: !Ref VpcAccess
